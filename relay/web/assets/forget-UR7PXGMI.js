import{a as o}from"./chunk-VEY6L7YQ.js";import"./chunk-IQEJUJOT.js";import"./chunk-7N5J66MS.js";export{o as forget};
